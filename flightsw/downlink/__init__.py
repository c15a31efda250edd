"""From packets to bytes sent."""
