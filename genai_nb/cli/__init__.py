"""The `genai-nb` command."""
