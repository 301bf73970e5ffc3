"""The classical algorithms, QAA and SOLID."""
