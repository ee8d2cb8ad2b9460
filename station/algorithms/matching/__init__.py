"""Features, face spaces, distances, fusion and decisions. Keep this package flat.

The evaluation cache hashes its modules without recursion.
"""
