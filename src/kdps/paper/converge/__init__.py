"""How the sampled estimate nears the true potential."""
