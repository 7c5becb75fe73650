"""The Python interface, which mirrors the commands. Heavy libraries are imported only when they are used."""
