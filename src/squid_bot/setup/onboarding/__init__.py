"""From a bare repository to a running fleet: `init`, and `service install`."""
