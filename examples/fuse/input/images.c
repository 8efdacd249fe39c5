#include "images.h"

#include <errno.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* jpeglib.h needs stdio.h before it, and jerror.h needs jpeglib.h. */
#include <jpeglib.h>
#include <png.h>

#include <jerror.h>

bool image_resize(image *picture, int width, int height, size_t pixel_bytes, failure *why) {
  if (width > VH_MAX_IMAGE_SIDE || height > VH_MAX_IMAGE_SIDE)
    return FAIL(why, "is %d x %d pixels, and the limit is %d a side", width, height,
                VH_MAX_IMAGE_SIDE);
  const size_t bytes = pixel_bytes * width * height;
  if (bytes > picture->capacity_bytes) {
    free(picture->pixels);
    picture->pixels = malloc(bytes);
    picture->capacity_bytes = picture->pixels ? bytes : 0;
    if (!picture->pixels) return FAIL(why, "out of memory for %d x %d pixels", width, height);
  }
  picture->width = width;
  picture->height = height;
  return true;
}

typedef enum pixel_kind { DEPTH, COLOR, LABELS } pixel_kind;

/* ---- PNG ---- */

static void on_png_error(png_structp png, png_const_charp message) {
  const bool cut = feof((FILE *)png_get_io_ptr(png));
  describe_failure(png_get_error_ptr(png), "is not a sound PNG image: %s",
                   cut ? "the file is truncated" : message);
  png_longjmp(png, 1);
}

/* libpng warns of things that leave the pixels whole, such as a bad colour profile. */
static void on_png_warning(png_structp png, png_const_charp message) {
  (void)png;
  (void)message;
}

static bool ask_for_depth(png_structp png, png_infop info, failure *why) {
  const int bits = png_get_bit_depth(png, info);
  const bool grey = png_get_color_type(png, info) == PNG_COLOR_TYPE_GRAY;
  if (bits != 16 || !grey)
    return FAIL(why, "is %d-bit %s, but a depth image must be 16-bit with one channel", bits,
                grey ? "grey" : "colour or has transparency");
  return true;
}

static bool ask_for_labels(png_structp png, png_infop info, failure *why) {
  const int type = png_get_color_type(png, info);
  png_set_packing(png);
  return type == PNG_COLOR_TYPE_GRAY || type == PNG_COLOR_TYPE_PALETTE ||
         FAIL(why, "has colours, but a label image must have one channel or a palette");
}

/* Each row begins with a byte for each of its pixels. */
static void widen_rows(image *picture) {
  for (size_t y = 0; y < (size_t)picture->height; y++) {
    uint16_t *row = (uint16_t *)picture->pixels + y * (size_t)picture->width;
    for (size_t x = (size_t)picture->width; x--;) row[x] = ((const uint8_t *)row)[x];
  }
}

static void ask_for_rgb(png_structp png) {
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
}

/* In place of png_set_swap, which moves one byte at a time. This loop is vectorised. */
static void from_big_endian(uint16_t *values, size_t count) {
  const uint16_t one = 1;
  if (*(const uint8_t *)&one == 0) return;
  for (size_t i = 0; i < count; i++) values[i] = (uint16_t)(values[i] << 8 | values[i] >> 8);
}

static bool read_png_pixels(png_structp png, png_infop info, pixel_kind kind, image *picture,
                            failure *why) {
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX); /* image_resize says it better */
  png_read_info(png, info);
  const bool is_wide = png_get_bit_depth(png, info) == 16;
  if (kind == DEPTH && !ask_for_depth(png, info, why)) return false;
  if (kind == LABELS && !ask_for_labels(png, info, why)) return false;
  if (kind == COLOR) ask_for_rgb(png);
  const size_t pixel_bytes = kind == COLOR ? 3 : 2;
  if (!image_resize(picture, (int)png_get_image_width(png, info),
                    (int)png_get_image_height(png, info), pixel_bytes, why))
    return false;
  const size_t row_bytes = pixel_bytes * picture->width;
  for (int passes = png_set_interlace_handling(png); passes > 0; passes--)
    for (int y = 0; y < picture->height; y++)
      png_read_row(png, (png_bytep)picture->pixels + y * row_bytes, NULL);
  png_read_end(png, NULL);
  if (kind == LABELS && !is_wide)
    widen_rows(picture);
  else if (kind != COLOR)
    from_big_endian(picture->pixels, (size_t)picture->width * picture->height);
  return true;
}

/* Alone in a function, so that the jump can clobber no variable. */
static bool try_png(png_structp png, png_infop info, pixel_kind kind, image *picture,
                    failure *why) {
  if (setjmp(png_jmpbuf(png))) return false;
  return read_png_pixels(png, info, kind, picture, why);
}

static bool decode_png(FILE *file, pixel_kind kind, image *picture, failure *why) {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, why, on_png_error, on_png_warning);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  const bool ok = info ? try_png(png, info, kind, picture, why) : FAIL(why, "out of memory");
  png_destroy_read_struct(&png, &info, NULL);
  return ok;
}

/* ---- JPEG ---- */

typedef struct jpeg_reader {
  struct jpeg_decompress_struct jpeg;
  struct jpeg_error_mgr errors;
  jmp_buf escape;
  failure *why;
} jpeg_reader;

static void on_jpeg_error(j_common_ptr jpeg) {
  jpeg_reader *reader = (jpeg_reader *)jpeg;
  char message[JMSG_LENGTH_MAX] = "the file is truncated";
  if (jpeg->err->msg_code != JWRN_JPEG_EOF) jpeg->err->format_message(jpeg, message);
  describe_failure(reader->why, "is not a sound JPEG image: %s", message);
  longjmp(reader->escape, 1);
}

/* libjpeg only warns of cut or corrupt data, and makes up the missing pixels. The warnings let
 * through here are about oddities of some cameras' files that lose nothing. */
static void on_jpeg_message(j_common_ptr jpeg, int level) {
  const int code = jpeg->err->msg_code;
  const bool between_headers = ((j_decompress_ptr)jpeg)->input_scan_number == 0;
  if (level < 0 && code != JWRN_JFIF_MAJOR && !(code == JWRN_EXTRANEOUS_DATA && between_headers))
    on_jpeg_error(jpeg);
}

static bool try_jpeg(jpeg_reader *reader, FILE *file, image *color) {
  if (setjmp(reader->escape)) return false;
  j_decompress_ptr jpeg = &reader->jpeg;
  jpeg_create_decompress(jpeg);
  jpeg_stdio_src(jpeg, file);
  jpeg_read_header(jpeg, TRUE);
  if (!image_resize(color, (int)jpeg->image_width, (int)jpeg->image_height, 3, reader->why))
    return false;
  jpeg->out_color_space = JCS_RGB;
  jpeg_start_decompress(jpeg);
  while (jpeg->output_scanline < jpeg->output_height) {
    JSAMPROW row = (JSAMPROW)color->pixels + (size_t)3 * color->width * jpeg->output_scanline;
    jpeg_read_scanlines(jpeg, &row, 1);
  }
  jpeg_finish_decompress(jpeg);
  return true;
}

static bool decode_jpeg(FILE *file, image *color, failure *why) {
  jpeg_reader reader = {.why = why};
  reader.jpeg.err = jpeg_std_error(&reader.errors);
  reader.errors.error_exit = on_jpeg_error;
  reader.errors.emit_message = on_jpeg_message;
  const bool ok = try_jpeg(&reader, file, color);
  jpeg_destroy_decompress(&reader.jpeg);
  return ok;
}

/* ---- Files ---- */

static bool decode(FILE *file, pixel_kind kind, image *picture, failure *why) {
  const int first_byte = getc(file);
  if (first_byte == EOF) return FAIL(why, "%s", ferror(file) ? strerror(errno) : "is empty");
  ungetc(first_byte, file);
  const bool is_jpeg = first_byte == 0xff;
  return is_jpeg && kind == COLOR ? decode_jpeg(file, picture, why)
                                  : decode_png(file, kind, picture, why);
}

static bool read_image(const char *path, pixel_kind kind, image *picture, failure *why) {
  FILE *file = fopen(path, "rb");
  if (!file) return FAIL(why, "%s: %s", path, strerror(errno));
  failure cause;
  const bool ok = decode(file, kind, picture, &cause);
  fclose(file);
  return ok || FAIL(why, "%s: %s", path, cause.text);
}

bool read_depth_image(const char *path, image *depth, failure *why) {
  return read_image(path, DEPTH, depth, why);
}

bool read_color_image(const char *path, image *color, failure *why) {
  return read_image(path, COLOR, color, why);
}

bool read_label_image(const char *path, image *labels, failure *why) {
  return read_image(path, LABELS, labels, why);
}
