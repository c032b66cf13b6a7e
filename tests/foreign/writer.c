/* Writes c.h5 and rare.h5, with the types that C and Fortran programs make and h5py does not. */

#include <hdf5.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static hid_t file;

/* The bytes are stored as they are, but for the variable-length parts. */
static void table(const char *name, hid_t type, hsize_t count, const void *rows) {
    hid_t space = H5Screate_simple(1, &count, NULL);
    hid_t set = H5Dcreate2(file, name, type, space, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT);
    if (H5Dwrite(set, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, rows) < 0) exit(1);
    H5Dclose(set);
}

static hid_t wrapped(const char *member, hid_t type) {
    hid_t outer = H5Tcreate(H5T_COMPOUND, H5Tget_size(type));
    H5Tinsert(outer, member, 0, type);
    return outer;
}

static void column(const char *name, hid_t type, hsize_t count, const void *values) {
    table(name, wrapped("x", type), count, values);
}

static hid_t string(size_t size, H5T_str_t padding) {
    hid_t type = H5Tcopy(H5T_C_S1);
    H5Tset_size(type, size);
    H5Tset_strpad(type, padding);
    return type;
}

static hid_t array(hid_t element, hsize_t len) { return H5Tarray_create2(element, 1, &len); }

/* Padding and the tails of strings hold rubbish, and the members are listed backwards. */
static void atoms(void) {
    struct atom { char name[6]; double pos[2][3]; uint8_t alive; int32_t id; } rows[2];
    memset(rows, 0xee, sizeof rows);
    for (int row = 0; row < 2; row++) {
        for (int n = 0; n < 6; n++) rows[row].pos[n / 3][n % 3] = 10 * row + n;
        rows[row].alive = row;
        rows[row].id = -row;
    }
    strcpy(rows[0].name, "Fe");
    memcpy(rows[1].name, "carbon", 6);
    hid_t type = H5Tcreate(H5T_COMPOUND, sizeof *rows);
    H5Tinsert(type, "id", HOFFSET(struct atom, id), H5T_NATIVE_INT32);
    H5Tinsert(type, "alive", HOFFSET(struct atom, alive), H5T_NATIVE_B8);
    H5Tinsert(type, "pos", HOFFSET(struct atom, pos), array(array(H5T_NATIVE_DOUBLE, 3), 2));
    H5Tinsert(type, "name", HOFFSET(struct atom, name), string(6, H5T_STR_NULLTERM));
    table("atoms", type, 2, rows);
}

/* A sequence of structs, each with a string and a sequence of its own. */
static void tracks(void) {
    struct step { const char *volume; hvl_t cells; };
    struct track { uint8_t id; hvl_t steps; double weight; };
    uint8_t cells[] = {0, 1, 1, 0};
    struct step steps[] = {{"core", {2, cells}}, {NULL, {0, NULL}}};
    struct track rows[] = {{1, {2, steps}, 0.5}, {2, {0, NULL}, 1.5}};
    hid_t step = H5Tcreate(H5T_COMPOUND, sizeof *steps), track = H5Tcreate(H5T_COMPOUND, sizeof *rows);
    H5Tinsert(step, "cells", HOFFSET(struct step, cells), H5Tvlen_create(H5T_STD_U16BE));
    H5Tinsert(step, "volume", HOFFSET(struct step, volume), string(H5T_VARIABLE, H5T_STR_NULLTERM));
    H5Tinsert(track, "weight", HOFFSET(struct track, weight), H5T_NATIVE_DOUBLE);
    H5Tinsert(track, "steps", HOFFSET(struct track, steps), H5Tvlen_create(step));
    H5Tinsert(track, "id", HOFFSET(struct track, id), H5T_NATIVE_UINT8);
    table("tracks", track, 2, rows);
}

/* Two members that no Rust field can hold, among others. */
static void mixed(void) {
    struct row { int32_t id; hobj_ref_t owner; int64_t when; char blob[5]; const char *name; } row =
        {7, 0, 0, "blob", "seven"};
    H5Rcreate(&row.owner, file, "atoms", H5R_OBJECT, -1);
    hid_t blob = H5Tcreate(H5T_OPAQUE, 5), type = H5Tcreate(H5T_COMPOUND, sizeof row);
    H5Tset_tag(blob, "private");
    H5Tinsert(type, "id", HOFFSET(struct row, id), H5T_NATIVE_INT32);
    H5Tinsert(type, "owner", HOFFSET(struct row, owner), H5T_STD_REF_OBJ);
    H5Tinsert(type, "when", HOFFSET(struct row, when), H5T_UNIX_D64LE);
    H5Tinsert(type, "blob", HOFFSET(struct row, blob), blob);
    H5Tinsert(type, "name", HOFFSET(struct row, name), string(H5T_VARIABLE, H5T_STR_NULLTERM));
    table("mixed", type, 1, &row);
}

/* Numbers that have the size of an ordinary one, or nearly, and other bits. */
static void odd_numbers(void) {
    hid_t packed = H5Tcopy(H5T_STD_I16LE), triple = H5Tcopy(H5T_STD_I32BE), brain = H5Tcopy(H5T_IEEE_F32LE);
    H5Tset_precision(packed, 12);
    H5Tset_offset(packed, 2);
    column("12 bits", packed, 2, "\x17\xc0\xfc\x3f");
    H5Tset_size(triple, 3);
    column("24 bits", triple, 2, "\x01\x00\x00\xff\xff\xfe");
    H5Tset_fields(brain, 15, 7, 8, 0, 7);
    H5Tset_precision(brain, 16);
    H5Tset_size(brain, 2);
    column("bfloat16", brain, 2, "\xc0\x3f\x80\xff");

    hid_t wide = H5Tcopy(H5T_STD_I64BE), quadruple = H5Tcopy(H5T_IEEE_F64BE);
    uint8_t bytes[16] = {0xbf, 0xff, 0x80};
    H5Tset_precision(wide, 128);
    column("128 bits", wide, 1, bytes);
    H5Tset_precision(quadruple, 128);
    H5Tset_fields(quadruple, 127, 112, 15, 0, 112);
    H5Tset_ebias(quadruple, 16383);
    column("quadruple", quadruple, 1, bytes);
}

static void latin_1_names(void) {
    hid_t type = H5Tcreate(H5T_COMPOUND, 3);
    H5Tinsert(type, "\xb5m", 0, H5T_NATIVE_UINT8);
    H5Tinsert(type, "caf\xe9", 1, H5T_NATIVE_UINT8);
    H5Tinsert(type, "caf\xe8", 2, H5T_NATIVE_UINT8);
    table("latin-1", type, 1, "\1\2\3");
}

static void wide_enum(void) {
    uint8_t values[2][8] = {{255, 255, 255, 255, 255, 255, 255, 254}, {0, 0, 0, 0, 0, 0, 0, 1}};
    hid_t type = H5Tenum_create(H5T_STD_U64BE);
    H5Tenum_insert(type, "Last", values[0]);
    H5Tenum_insert(type, "First", values[1]);
    column("wide enum", type, 2, values);
}

static void nested(const char *name, int depth) {
    hid_t type = H5T_NATIVE_UINT8;
    while (depth--) type = wrapped("x", type);
    table(name, type, 1, "\x2a");
}

int main(void) {
    file = H5Fcreate("c.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    atoms();
    tracks();
    mixed();
    odd_numbers();
    latin_1_names();
    wide_enum();
    column("fortran", string(6, H5T_STR_SPACEPAD), 3, " a b  " "      " "carbon");
    column("bitfield", H5T_STD_B16BE, 2, "\x80\x01\x00\x01");
    hid_t flag = H5Tcopy(H5T_STD_B8LE);
    H5Tset_precision(flag, 1);
    column("pytables flag", flag, 2, "\0\1");
    nested("deep", 32);
    if (H5Fclose(file) < 0) return 1;

    /* What is past the limits of `h5mpi import`, or of an older h5py. */
    file = H5Fcreate("rare.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    column("spoilt flag", flag, 2, "\0\2");
    nested("at the limit", 64);
    nested("past the limit", 65);
#if H5_VERS_MAJOR >= 2
    column("complex", H5T_COMPLEX_IEEE_F32BE, 1, "\x3f\xc0\0\0\xc0\0\0\0");
#endif
    return H5Fclose(file) < 0;
}
