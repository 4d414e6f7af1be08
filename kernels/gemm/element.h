// For the variants in which a work-item computes one element of C.
#pragma once
#include "product.h"

typedef struct { int64 matrix, row, col; } Element;

// Work-groups of `height` x `width` tile each matrix in turn. The element may lie outside it.
FUNCTION Element my_element(int64 rows, int64 cols, int height, int width)
{
    int64 down = ceil_div(rows, height), across = ceil_div(cols, width);
    Element element = {GROUP / across / down, GROUP / across % down * height + THREAD / width,
                       GROUP % across * width + THREAD % width};
    return element;
}
