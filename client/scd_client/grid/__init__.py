"""Grid worlds and their tabular learners.

"The paper" and "Algorithm 1" refer to Aslanci and Coskun, Using Hierarchies in Reinforcement Learning Framework with
Non-Stationary Environments (Marmara University).
"""
