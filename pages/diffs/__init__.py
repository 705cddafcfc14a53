"""The Models view: is the new model safer than the old one?"""
