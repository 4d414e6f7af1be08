// Textures and surfaces, by the rules in the programming guide. A texel is read with a plain load,
// so every check sees it.
#define __GT_TEXTURE (*(const __gt_texture *)_object)

// The texel that an index stands for along one axis, or -1 for the border.
__GT int __gt_addressed(const __gt_texture &_texture, int _axis, int _index)
{
    const int _extent = _texture.extent[_axis];
    if (_index >= 0 && _index < _extent) return _index;
    switch (_texture.address_mode[_axis]) {
    case cudaAddressModeBorder: return -1;
    case cudaAddressModeWrap: return (_index % _extent + _extent) % _extent;
    case cudaAddressModeMirror:
        _index = (_index % (2 * _extent) + 2 * _extent) % (2 * _extent);
        return _index < _extent ? _index : 2 * _extent - 1 - _index;
    default: return _index < 0 ? 0 : _extent - 1;
    }
}

__GT char *__gt_row(const __gt_texture &_texture, int _y, int _z)
{
    return _texture.texels + ((size_t)_z * _texture.extent[1] + _y) * _texture.pitch;
}

// An integer that is read as a float is normalised.
template <class _T> __GT _T __gt_channel(const __gt_texture &_texture, const char *_texel, int _channel)
{
    if (_channel >= _texture.channels) return _channel == 3;
    if (_texture.channel_bytes == 4) {
        const unsigned _word = ((const unsigned *)_texel)[_channel];
        if constexpr (__is_same(_T, float)) return __builtin_bit_cast(float, _word);
        else return _word;
    }
    if (_texture.kind == cudaChannelFormatKindFloat) return ((const _Float16 *)_texel)[_channel];
    const bool _is_byte = _texture.channel_bytes == 1, _is_signed = _texture.kind == cudaChannelFormatKindSigned;
    const int _bits = _is_byte ? ((const unsigned char *)_texel)[_channel] : ((const unsigned short *)_texel)[_channel];
    const int _value = !_is_signed ? _bits : _is_byte ? (signed char)_bits : (short)_bits;
    if constexpr (__is_same(_T, float)) return fmaxf(_value / (float)((_is_byte ? 255 : 65535) >> _is_signed), -1);
    else return _value;
}

template <class _T> struct __gt_texel {
    typedef typename __gt_channels<_T>::__type _Channel;
    enum { __count = __gt_channels<_T>::__count };
    _Channel __channels[__count];

    __GT __gt_texel __at(const __gt_texture &_texture, int _x, int _y, int _z)
    {
        __gt_texel _texel;
        const bool _is_border = (_x | _y | _z) < 0;
        const char *_start = __gt_row(_texture, _y, _z) + (long)_x * _texture.channels * _texture.channel_bytes;
        for (int _i = 0; _i < __count; ++_i)
            _texel.__channels[_i] = _is_border ? (_Channel)_texture.border[_i] : __gt_channel<_Channel>(_texture, _start, _i);
        return _texel;
    }
    __GT_MEMBER _T __value() const { return __builtin_bit_cast(_T, *this); }
};

// `_layer` stands for the third coordinate of a texture that has fewer axes.
template <class _T, int _Axes> __GT _T __gt_sample(const __gt_texture &_texture, float _x, float _y, float _z, int _layer)
{
    const float _coordinates[] = {_x, _y, _z};
    const bool _is_linear = __is_same(typename __gt_texel<_T>::_Channel, float) && _texture.filter_mode == cudaFilterModeLinear;
    int _low[] = {0, 0, min(max(_layer, 0), _texture.extent[2] - 1)}, _high[] = {0, 0, _low[2]};
    float _weights[3] = {};
#pragma unroll
    for (int _axis = 0; _axis < _Axes; ++_axis) {
        float _place = _coordinates[_axis] * (_texture.is_normalized ? _texture.extent[_axis] : 1);
        // A card has 8 bits for the fraction.
        if (_is_linear) _place = rintf((_place - 0.5f) * 256) / 256;
        const int _index = __float2int_rd(_place);
        _low[_axis] = __gt_addressed(_texture, _axis, _index);
        if (!_is_linear) continue;
        _high[_axis] = __gt_addressed(_texture, _axis, _index + 1);
        _weights[_axis] = _place - _index;
    }
    if (!_is_linear) return __gt_texel<_T>::__at(_texture, _low[0], _low[1], _low[2]).__value();

    __gt_texel<_T> _sum = {};
#pragma unroll
    for (int _corner = 0; _corner < 1 << _Axes; ++_corner) {
        float _weight = 1;
        for (int _axis = 0; _axis < _Axes; ++_axis) _weight *= _corner >> _axis & 1 ? _weights[_axis] : 1 - _weights[_axis];
        if (_weight == 0) continue;
        auto _texel = __gt_texel<_T>::__at(_texture, _corner & 1 ? _high[0] : _low[0], _corner & 2 ? _high[1] : _low[1], _corner & 4 ? _high[2] : _low[2]);
        for (int _i = 0; _i < _sum.__count; ++_i) _sum.__channels[_i] += _weight * _texel.__channels[_i];
    }
    return _sum.__value();
}

template <class _T> __GT _T tex1Dfetch(cudaTextureObject_t _object, int _x)
{
    if (_x < 0 || _x >= __GT_TEXTURE.extent[0]) return _T{};
    return __gt_texel<_T>::__at(__GT_TEXTURE, _x, 0, 0).__value();
}
template <class _T> __GT _T tex1D(cudaTextureObject_t _object, float _x) { return __gt_sample<_T, 1>(__GT_TEXTURE, _x, 0, 0, 0); }
template <class _T> __GT _T tex2D(cudaTextureObject_t _object, float _x, float _y) { return __gt_sample<_T, 2>(__GT_TEXTURE, _x, _y, 0, 0); }
template <class _T> __GT _T tex3D(cudaTextureObject_t _object, float _x, float _y, float _z) { return __gt_sample<_T, 3>(__GT_TEXTURE, _x, _y, _z, 0); }
template <class _T> __GT _T tex1DLayered(cudaTextureObject_t _object, float _x, int _layer) { return __gt_sample<_T, 1>(__GT_TEXTURE, _x, 0, 0, _layer); }
template <class _T> __GT _T tex2DLayered(cudaTextureObject_t _object, float _x, float _y, int _layer) { return __gt_sample<_T, 2>(__GT_TEXTURE, _x, _y, 0, _layer); }

template <class _T> __GT _T texCubemap(cudaTextureObject_t _object, float _x, float _y, float _z)
{
    const int _axis = fabsf(_x) > fabsf(_y) && fabsf(_x) > fabsf(_z) ? 0 : fabsf(_y) > fabsf(_z) ? 1 : 2;
    const float _major = _axis == 0 ? _x : _axis == 1 ? _y : _z, _size = fabsf(_major);
    const float _s = _axis == 0 ? -_z / _major : _axis == 1 ? _x / _size : _x / _major, _t = _axis == 1 ? _z / _major : -_y / _size;
    return __gt_sample<_T, 2>(__GT_TEXTURE, (_s + 1) / 2, (_t + 1) / 2, 0, 2 * _axis + (_major < 0));
}

// Null where the access is dropped. `_x` is in bytes.
template <class _T> __GT _T *__gt_on_surface(const __gt_texture &_surface, int _x, int _y, int _z, cudaSurfaceBoundaryMode _mode)
{
    const int _inside_x = min(max(_x, 0), (int)(_surface.pitch - sizeof(_T)));
    const int _inside_y = min(max(_y, 0), _surface.extent[1] - 1), _inside_z = min(max(_z, 0), _surface.extent[2] - 1);
    if (_x != _inside_x || _y != _inside_y || _z != _inside_z) {
        if (_mode == cudaBoundaryModeTrap) __trap();
        if (_mode == cudaBoundaryModeZero) return nullptr;
    }
    return (_T *)(__gt_row(_surface, _inside_y, _inside_z) + _inside_x);
}

#define __GT_MODE cudaSurfaceBoundaryMode _mode = cudaBoundaryModeTrap
#define __GT_SURFACE(shape, y, z, ...)                                                                    \
    template <class _T> __GT _T surf##shape##read(cudaSurfaceObject_t _object, __VA_ARGS__, __GT_MODE)    \
    {                                                                                                     \
        const _T *_at = __gt_on_surface<_T>(__GT_TEXTURE, _x, y, z, _mode);                               \
        return _at ? *_at : _T{};                                                                         \
    }                                                                                                     \
    template <class _T> __GT void surf##shape##write(_T _value, cudaSurfaceObject_t _object, __VA_ARGS__, __GT_MODE) \
    {                                                                                                     \
        if (_T *_at = __gt_on_surface<_T>(__GT_TEXTURE, _x, y, z, _mode)) *_at = _value;                  \
    }                                                                                                     \
    __GT_THROUGH_A_POINTER(surf##shape##read)
#define __GT_THROUGH_A_POINTER(name)                                                                      \
    template <class _T, class... _Rest> __GT void name(_T *_result, unsigned long long _object, _Rest... _rest) { *_result = name<_T>(_object, _rest...); }

__GT_THROUGH_A_POINTER(tex1Dfetch) __GT_THROUGH_A_POINTER(tex1D) __GT_THROUGH_A_POINTER(tex2D) __GT_THROUGH_A_POINTER(tex3D)
__GT_THROUGH_A_POINTER(tex1DLayered) __GT_THROUGH_A_POINTER(tex2DLayered) __GT_THROUGH_A_POINTER(texCubemap)
__GT_SURFACE(1D, 0, 0, int _x)
__GT_SURFACE(2D, _y, 0, int _x, int _y)
__GT_SURFACE(3D, _y, _z, int _x, int _y, int _z)
__GT_SURFACE(1DLayered, 0, _z, int _x, int _z)
__GT_SURFACE(2DLayered, _y, _z, int _x, int _y, int _z)
