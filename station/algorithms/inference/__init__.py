"""Small networks trained for this project: their inputs, weights and evaluation."""
