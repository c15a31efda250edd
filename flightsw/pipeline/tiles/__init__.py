"""Stage 4: runs each head's network on the tiles that touch a candidate, and scores the candidates."""
