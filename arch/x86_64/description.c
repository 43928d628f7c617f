#include "arch/x86_64/description.h"

#include "arch/x86_64/registers.h"

/* The names of types and fields are those that people know from debugging natively. */

static void put_flags(struct buffer *xml, const char *id, const char *const *bits, size_t count)
{
    buffer_printf(xml, "<flags id=\"%s\" size=\"4\">", id);
    for (size_t i = 0; i < count; i++) {
        if (bits[i])
            buffer_printf(xml, "<field name=\"%s\" start=\"%zu\" end=\"%zu\"/>", bits[i], i, i);
    }
    buffer_printf(xml, "</flags>\n");
}

static void put_eflags_type(struct buffer *xml)
{
    static const char *const bits[] = {"CF", NULL, "PF", NULL,  "AF",  NULL, "ZF", "SF",
                                       "TF", "IF", "DF", "OF",  NULL,  NULL, "NT", NULL,
                                       "RF", "VM", "AC", "VIF", "VIP", "ID"};
    put_flags(xml, "i386_eflags", bits, COUNT_OF(bits));
}

static void put_vector_types(struct buffer *xml)
{
    static const struct {
        const char *field;
        const char *element;
        int count;
    } lanes[] = {
        {"v4_float", "ieee_single", 4}, {"v2_double", "ieee_double", 2}, {"v16_int8", "int8", 16},
        {"v8_int16", "int16", 8},       {"v4_int32", "int32", 4},        {"v2_int64", "int64", 2},
    };
    /* No 16-bit floats: an older GDB rejects a whole description over a type that it lacks. */
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        buffer_printf(xml, "<vector id=\"%s\" type=\"%s\" count=\"%d\"/>\n", lanes[i].field,
                      lanes[i].element, lanes[i].count);
    buffer_printf(xml, "<union id=\"vec128\">");
    for (size_t i = 0; i < COUNT_OF(lanes); i++)
        buffer_printf(xml, "<field name=\"%s\" type=\"%s\"/>", lanes[i].field, lanes[i].field);
    buffer_printf(xml, "<field name=\"uint128\" type=\"uint128\"/></union>\n");
}

static void put_sse_types(struct buffer *xml)
{
    static const char *const bits[] = {"IE", "DE", "ZE", "OE", "UE", "PE", "DAZ", "IM",
                                       "DM", "ZM", "OM", "UM", "PM", NULL, NULL,  "FZ"};
    put_vector_types(xml);
    put_flags(xml, "i386_mxcsr", bits, COUNT_OF(bits));
}

static void put_avx512_types(struct buffer *xml)
{
    put_vector_types(xml);
    buffer_printf(xml, "<vector id=\"v2ui128\" type=\"uint128\" count=\"2\"/>\n");
}

/* A feature takes the rows of the register table from `first` up to the next feature's. */
static const struct feature {
    const char *first;
    const char *name;
    void (*put_types)(struct buffer *xml);
} gdb_features[] = {
    {"rax", "core", put_eflags_type}, {"xmm0", "sse", put_sse_types},
    {"orig_rax", "linux", NULL},      {"fs_base", "segments", NULL},
    {"ymm0h", "avx", NULL},           {"xmm16", "avx512", put_avx512_types},
};

/* The first row whose prefix matches gives a register's attributes. */
static const struct {
    const char *prefix;
    const char *attributes;
} types[] = {
    {"rbp", "type=\"data_ptr\""},       {"rsp", "type=\"data_ptr\""},
    {"rip", "type=\"code_ptr\""},       {"r", "type=\"int64\""},
    {"eflags", "type=\"i386_eflags\""}, {"st", "type=\"i387_ext\""},
    {"fs_base", "type=\"int\""},        {"gs_base", "type=\"int\""},
    {"orig_rax", "type=\"int\""},       {"fstat", "type=\"int\" group=\"float\""},
    {"fs", "type=\"int32\""},           {"f", "type=\"int\" group=\"float\""},
    {"xmm", "type=\"vec128\""},         {"mxcsr", "type=\"i386_mxcsr\" group=\"vector\""},
    {"ymm", "type=\"uint128\""},        {"zmm", "type=\"v2ui128\""},
    {"k", "type=\"uint64\""},           {"", "type=\"int32\""},
};

static const char *attributes_of(const char *name)
{
    size_t i = 0;
    while (strncmp(name, types[i].prefix, strlen(types[i].prefix)) != 0)
        i++;
    return types[i].attributes;
}

static const struct feature *feature_starting_at(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(gdb_features); i++) {
        if (strcmp(name, gdb_features[i].first) == 0)
            return &gdb_features[i];
    }
    return NULL;
}

void x86_describe(uint32_t features, struct buffer *xml)
{
    buffer_printf(xml, "<?xml version=\"1.0\"?>\n<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n"
                       "<target version=\"1.0\">\n<architecture>i386:x86-64</architecture>\n"
                       "<osabi>GNU/Linux</osabi>\n");
    for (size_t i = 0; i < x86_64_arch.register_count; i++) {
        const struct register_info *info = &x86_64_arch.registers[i];
        if (!register_exists(info, features))
            continue;
        const struct feature *feature = feature_starting_at(info->name);
        if (feature) {
            buffer_printf(xml, "%s<feature name=\"org.gnu.gdb.i386.%s\">\n",
                          i ? "</feature>\n" : "", feature->name);
            if (feature->put_types)
                feature->put_types(xml);
        }
        buffer_printf(xml, "<reg name=\"%s\" bitsize=\"%d\" %s/>\n", info->name, info->size * 8,
                      attributes_of(info->name));
    }
    buffer_printf(xml, "</feature>\n</target>\n");
}
