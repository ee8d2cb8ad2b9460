"""Data exchange: imports, exports, and the selection of shots."""
