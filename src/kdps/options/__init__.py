"""How options are declared and checked, and the groups that questions share."""
