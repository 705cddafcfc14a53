"""What every kind of run shares: its store, its states, its worker and its Python object."""
