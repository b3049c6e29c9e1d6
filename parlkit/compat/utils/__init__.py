"""`parl.utils`"""
