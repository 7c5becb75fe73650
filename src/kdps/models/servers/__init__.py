"""Models behind vLLM and llama.cpp servers."""
