"""The screens of the page. Each route reads a form, calls the API, and renders a template or redirects."""
