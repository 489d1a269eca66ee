"""The fault harness: real nodes and stores on loopback, faults in mid-sale, and a check of all that clients heard."""
