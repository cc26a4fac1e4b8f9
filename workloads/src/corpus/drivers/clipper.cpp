// Clips, offsets and simplifies pseudorandom polygons. Some have a coordinate out of range, for which
// the library throws, cleans up and rethrows.
#include <cstdio>

#include "clipper.hpp"

using namespace ClipperLib;

static unsigned long long checksum;

static cInt generate_random(cInt bound) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return (state >> 33) % bound;
}

// A scale above 2^20 makes the library compare slopes in 128 bits.
static Path generate_polygon(int vertex_count, cInt scale) {
    Path polygon(vertex_count);
    for (IntPoint &vertex : polygon) {
        vertex.X = generate_random(10000) * scale;
        vertex.Y = generate_random(10000) * scale;
    }
    return polygon;
}

static void add_to_checksum(const Paths &polygons) {
    for (const Path &polygon : polygons) {
        for (const IntPoint &vertex : polygon) checksum = (checksum * 31 + vertex.X) * 31 + vertex.Y;
        checksum += PointInPolygon(IntPoint(5000, 5000), polygon) + Orientation(polygon);
    }
}

static void clip_polygons() {
    for (int round = 0; round < 48; round++) {
        Clipper clipper;
        cInt scale = round % 3 ? 1 : 1 << 24;
        clipper.AddPath(generate_polygon(80, scale), ptSubject, true);
        clipper.AddPath(generate_polygon(50, scale), ptClip, true);
        Paths solution;
        clipper.Execute(ClipType(round % 4), solution, PolyFillType(round / 4 % 4));
        CleanPolygons(solution);
        add_to_checksum(solution);
    }
    std::printf("clipping %016llx\n", checksum);
}

static void offset_polygons() {
    for (int round = 0; round < 12; round++) {
        Paths simplified;
        SimplifyPolygon(generate_polygon(24, 1), simplified);
        ClipperOffset offset;
        offset.AddPaths(simplified, JoinType(round % 3), etClosedPolygon);
        PolyTree tree;
        offset.Execute(tree, round % 2 ? 60 : -25);
        PolyTreeToPaths(tree, simplified);
        add_to_checksum(simplified);
    }
    std::printf("offsetting %016llx\n", checksum);
}

static void catch_exceptions() {
    int exception_count = 0;
    for (int round = 0; round < 1500; round++) {
        Path polygon = generate_polygon(12, 1);
        if (round % 3 == 0) polygon[generate_random(12)].X = hiRange + 1;
        try {
            Clipper clipper;
            // An open path is an error without a PolyTree for the solution.
            clipper.AddPath(polygon, ptSubject, round % 7 != 0);
            Paths solution;
            clipper.Execute(ctUnion, solution);
            add_to_checksum(solution);
        } catch (const clipperException &exception) {
            exception_count++;
            checksum = checksum * 31 + std::strlen(exception.what());
        }
    }
    std::printf("%d exceptions %016llx\n", exception_count, checksum);
}

int main() {
    clip_polygons();
    offset_polygons();
    catch_exceptions();
}
