"""The five stages, from strips to packets."""
