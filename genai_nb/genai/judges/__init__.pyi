from .rating import CategoricalRating as CategoricalRating
