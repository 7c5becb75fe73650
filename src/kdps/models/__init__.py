"""Language models behind one interface. Only this package knows torch and transformers."""
