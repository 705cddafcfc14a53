"""A campaign's main weaknesses: what its search suggested, measured on images that the search did not use."""
