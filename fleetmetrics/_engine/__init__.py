"""The one engine behind every metric: it takes batches into stores, and stores to figures."""
