"""A stored run as users read it: records with named columns."""
