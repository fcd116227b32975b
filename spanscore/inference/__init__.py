"""The loaded model, the prediction loop and the back ends. May import `store` and below."""
