"""How the gaps differ between stored runs."""
