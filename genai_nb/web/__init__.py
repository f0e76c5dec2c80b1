"""What genai_nb serves over HTTP. It needs the `web` extra."""
