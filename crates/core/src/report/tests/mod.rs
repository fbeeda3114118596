mod page;
mod side_by_side;
