"""The pendulum in wind and its value-gradient agent (Basso and Engel). docs/pendulum.md lists the departures."""
