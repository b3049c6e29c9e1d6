"""Has Paddle trace and differentiate a function. Paddle's private names stay here."""
