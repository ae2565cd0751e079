"""An agent is a learner, a context memory and a source of verdicts. One loop runs them all."""
