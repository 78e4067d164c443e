"""Semantic maps of a vocabulary: components, clusters, a plane and a tree."""
