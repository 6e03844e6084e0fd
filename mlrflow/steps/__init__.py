"""The statistics. Each step is a coroutine from a fit and its options to a frozen result."""
