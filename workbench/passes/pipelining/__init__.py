"""The passes that let a loop's loads and MMAs run ahead of their users."""
