"""Grid pictures. Each makes scenes: bounded plain data that the browser and Matplotlib draw."""
