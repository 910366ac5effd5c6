"""Real-time decoding over Lab Streaming Layer."""
