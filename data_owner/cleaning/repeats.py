from data_owner.cleaning.distinct import Places, by_length, factorise  # ALIAS
from data_owner.cleaning.distinct import RowCache as Memo  # ALIAS

__all__ = ["Memo", "Places", "by_length", "factorise"]
