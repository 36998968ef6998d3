"""The small parts that methods are assembled from. C is the number of classes, V of views, and d the feature size."""
