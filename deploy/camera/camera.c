/* An example camera: it writes a live, open-ended pass to standard output. docs/formats.md has the layout.
 *
 *   cc -O2 -o camera camera.c -lm
 *   ./camera 2000 | flightsw run - --out live     2,000 lines; with no number, until Ctrl-C
 *   ./camera 2000 > FIFO                          to `flightsw serve --camera FIFO`
 *
 * Put your own driver in read_line, and your own GNSS and star tracker in navigate. Here they are made up: grassland with
 * a fire every 200 lines, seen from 705 km on the way north along 20 E. The host must be little-endian.
 *
 * A write waits while the pipe is full, so a driver that cannot wait should fill a ring from a thread of its own. If that
 * ring overruns, leave the lines out and go on with the true line number: the unit counts them as lost.
 */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { WIDTH = 512, BANDS = 6, STRIP_LINES = 8 };
enum { STRIP = 0x1D, STATES = 0x1E, ATTITUDES = 0x1F }; /* the last byte of a record's sync word */
static const double PI = 3.14159265358979323846, LINE_PERIOD_S = 0.0044, PIXEL_RAD = 30 / 705e3;
static volatile sig_atomic_t stopping;
static uint32_t digest; /* of every record so far, for the end mark */

static uint32_t crc32(uint32_t crc, const void *data, size_t size) { /* as zlib's, which is quicker */
    crc = ~crc;
    for (const uint8_t *byte = data; size--; byte++) {
        crc ^= *byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320 : 0);
    }
    return ~crc;
}

static void put(const void *data, size_t size) {
    if (fwrite(data, 1, size, stdout) != size || fflush(stdout)) {
        perror("camera");
        exit(1);
    }
}

static void put_record(uint8_t kind, uint32_t first_line, uint16_t count, int64_t time_us, uint32_t checksum) {
    uint8_t record[26] = {0x1A, 0xCF, 0xFC, kind};
    memcpy(record + 4, &first_line, 4);
    memcpy(record + 8, &count, 2);
    memcpy(record + 10, &time_us, 8);
    memcpy(record + 18, &checksum, 4);
    uint32_t own = crc32(0, record, 22);
    memcpy(record + 22, &own, 4);
    digest = crc32(digest, record, 22);
    put(record, sizeof record);
}

static void put_data(uint8_t kind, uint32_t first_line, uint16_t count, int64_t time_us, const void *data, size_t size) {
    put_record(kind, first_line, count, time_us, crc32(0, data, size));
    put(data, size);
}

static void put_header(double start_time_s) {
    static double sight[WIDTH][4]; /* each column's direction, and its delay: x is ahead, y to the right, z down */
    for (int column = 0; column < WIDTH; column++) {
        sight[column][1] = sin((column - WIDTH / 2) * PIXEL_RAD);
        sight[column][2] = cos((column - WIDTH / 2) * PIXEL_RAD);
    }
    char json[1024];
    uint32_t sizes[3] = {0, sizeof sight, 0};
    sizes[0] = (uint32_t)snprintf(
        json, sizeof json,
        "{\"header\": {\"name\": \"example camera\", \"width\": %d, \"lines\": 0, \"open_ended\": true,"
        " \"strip_lines\": %d, \"start_time_s\": %.6f, \"line_period_s\": %.9f, \"pixel_size_m\": 30,"
        " \"sun_elevation_deg\": 50, \"simulated\": true, \"bands\": ["
        "{\"role\": \"blue\", \"scale\": 1e-4}, {\"role\": \"green\", \"scale\": 1e-4},"
        " {\"role\": \"red\", \"scale\": 1e-4}, {\"role\": \"nir\", \"scale\": 1e-4},"
        " {\"role\": \"swir1\", \"scale\": 1e-4}, {\"role\": \"swir2\", \"scale\": 1e-4}]},"
        " \"navigation\": {\"streamed\": true, \"start_time_s\": %.6f, \"line_period_s\": %.9f,"
        " \"rows\": [0, 0, %d, 0], \"ground_height_m\": 0, \"errors\": {\"attitude_deg\": 0.01}}}",
        WIDTH, STRIP_LINES, start_time_s, LINE_PERIOD_S, start_time_s, LINE_PERIOD_S, WIDTH);
    sizes[2] = crc32(crc32(0, json, sizes[0]), sight, sizeof sight);
    put("FSWPASS\n\3\0", 10); /* version 3 */
    put(sizes, sizeof sizes);
    put(json, sizes[0]);
    put(sight, sizeof sight);
}

/* Writes the position and the attitude, in Earth-fixed axes, at a time in seconds after the start. */
static void navigate(double time_s) {
    const double radius_m = 6378137 + 705e3, turn_rad_s = 1.07e-3, east = 20 * PI / 180;
    const double north = -12 * PI / 180 + turn_rad_s * time_s, speed = radius_m * turn_rad_s;
    const double state[7] = {
        time_s,
        radius_m * cos(north) * cos(east), radius_m * cos(north) * sin(east), radius_m * sin(north),
        -speed * sin(north) * cos(east), -speed * sin(north) * sin(east), speed * cos(north),
    };
    const double z = east / 2, y = -(north + PI / 2) / 2;
    const double attitude[5] = {time_s, cos(z) * cos(y), -sin(z) * sin(y), cos(z) * sin(y), sin(z) * cos(y)};
    put_data(STATES, 0, 1, 0, state, sizeof state);
    put_data(ATTITUDES, 0, 1, 0, attitude, sizeof attitude);
}

/* Waits for a line, and fills in its counts. A count of 0 means that there is no reading. */
static void read_line(uint32_t line, const struct timespec *began, uint16_t counts[BANDS][WIDTH]) {
    static const int grass[BANDS] = {800, 900, 700, 3000, 1800, 900}, fire[BANDS] = {800, 900, 700, 2200, 5500, 9000};
    const int64_t due_ns = began->tv_nsec + (int64_t)((line + 1) * LINE_PERIOD_S * 1e9);
    const struct timespec due = {began->tv_sec + due_ns / 1000000000, due_ns % 1000000000};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
    const int left = 40 + (int)(line / 200 * 97 % (WIDTH - 80));
    for (int column = 0; column < WIDTH; column++) {
        const int burning = line % 200 >= 100 && line % 200 < 104 && column >= left && column < left + 5;
        for (int band = 0; band < BANDS; band++)
            counts[band][column] = (uint16_t)((burning ? fire : grass)[band] + rand() % 200 - 100);
    }
}

static void stop(int number) { stopping = number; }

int main(int argc, char **argv) {
    static uint16_t strip[STRIP_LINES][BANDS][WIDTH];
    const uint32_t lines = argc > 1 ? (uint32_t)strtoul(argv[1], NULL, 10) : UINT32_MAX;
    const struct sigaction on_signal = {.sa_handler = stop, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &on_signal, NULL);
    sigaction(SIGTERM, &on_signal, NULL);

    struct timespec now, began;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_MONOTONIC, &began);
    put_header((double)now.tv_sec + (double)now.tv_nsec / 1e9);
    navigate(-1); /* no line has a position until two samples have come */
    uint32_t line = 0;
    for (double sampled_s = -1; line < lines && !stopping;) {
        const uint32_t first = line;
        if (first * LINE_PERIOD_S >= sampled_s + 1) navigate(sampled_s += 1);
        for (; line < first + STRIP_LINES && line < lines; line++) read_line(line, &began, strip[line - first]);
        put_data(STRIP, first, (uint16_t)(line - first), llround(first * LINE_PERIOD_S * 1e6), strip,
                 (line - first) * sizeof strip[0]);
    }
    put_record(STRIP, line, 0, 0, digest); /* the end mark */
    return 0;
}
