"""What a store holds, and the state that it adds up to."""
