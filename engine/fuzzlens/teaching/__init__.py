"""The Learn page's demonstrations. Each is computed live, by the engine's own mutators and criteria."""
