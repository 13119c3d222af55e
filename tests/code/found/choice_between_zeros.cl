// A minimum or a maximum would tell -0 from +0, which a comparison does not.
// targets: interp host neon

kernel void below(global const float *x, global float *out) {
    float v = x[get_global_id(0)];
    out[get_global_id(0)] = v < 0 ? v : 0;
}
// run: x=[-0.0] -> out=[0.0]
// asm neon gfx600 gfx942 sm_90: !fminnm !v_min\w*_f32 !min\.f32

kernel void above(global const double *x, global double *out) {
    out[get_global_id(0)] = fmax(x[get_global_id(0)], -0.0);
}
// run: x=[0.0] -> out=[-0.0]
// asm neon gfx942 sm_90: !fmaxnm !v_max_f64 !max\.f64

kernel void either(global const float *x, global const float *y, global float *out) {
    float v = x[get_global_id(0)], w = y[get_global_id(0)];
    out[get_global_id(0)] = v < w ? w : v;
}
// run: x=[0.0, -0.0] y=[-0.0, 0.0] -> out=[0.0, -0.0]
// asm gfx600: !legacy
