"""Why a kernel is wrong or slow."""
