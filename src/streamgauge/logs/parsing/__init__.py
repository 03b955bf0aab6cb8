"""Raw lines -> fields and templates."""
