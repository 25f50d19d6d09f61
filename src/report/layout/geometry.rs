//! Points, sizes and rectangles in pixels. `y` increases downward.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rect {
    pub center: Point,
    pub size: Size,
}

impl Point {
    pub fn new(x: f64, y: f64) -> Point {
        Point { x, y }
    }
}

impl std::ops::Add for Point {
    type Output = Point;

    fn add(self, other: Point) -> Point {
        Point::new(self.x + other.x, self.y + other.y)
    }
}

impl Size {
    pub fn new(width: f64, height: f64) -> Size {
        Size { width, height }
    }

    /// Returns the bounding size of `sizes` when they are stacked vertically.
    pub fn stack_vertically(sizes: impl IntoIterator<Item = Size>) -> Size {
        sizes.into_iter().fold(Size::default(), |total, size| {
            Size::new(total.width.max(size.width), total.height + size.height)
        })
    }

    pub fn pad(self, width: f64, height: f64) -> Size {
        Size::new(self.width + width, self.height + height)
    }

    pub fn centered_at(self, x: f64, y: f64) -> Rect {
        let center = Point::new(x, y);
        Rect { center, size: self }
    }
}

impl Rect {
    pub fn left(self) -> f64 {
        self.center.x - self.size.width / 2.0
    }

    pub fn right(self) -> f64 {
        self.center.x + self.size.width / 2.0
    }

    pub fn top(self) -> f64 {
        self.center.y - self.size.height / 2.0
    }

    pub fn bottom(self) -> f64 {
        self.center.y + self.size.height / 2.0
    }

    pub(super) fn translate(&mut self, offset: Point) {
        self.center = self.center + offset;
    }
}
