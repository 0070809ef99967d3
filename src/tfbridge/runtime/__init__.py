"""Running a model's functions. A call goes down this list:

    function    remembers, for each set of shapes, the route that `routing` chose
    general     runs the tuned graph on the executor, while `tiering` counts what that costs
    compiled    has a `program` for hot shapes, from the `cache` or from the `background`
    weights     gives both their arguments, from the variables in the `store`

`partitioned` and `staged` divide a function that is no one program, and `replicas` spans devices.
"""
