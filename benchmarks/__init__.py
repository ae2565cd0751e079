"""A regular package, as pyarrow 17 installs a folder of the same name."""
