"""The instructions that Hopper has, as statements on the registers of `probe`, by family.

`<a,b>` stands for each of its choices. After `|` come the result and the operands: T is the last type of the
opcode, D the first, W twice as wide as T, and any other word a kind of `probe.INPUTS` or a literal.
"""

import itertools
import re

INTEGER, HALF = "<s,u><16,32,64>", "<f16,f16x2,bf16,bf16x2>"
ROUNDING, FTZ = "<rn,rz,rm,rp>", "<,.ftz>"
ORDERS = "<eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan>"

BY_OPERANDS = {
    "integers": f"""
        <add,sub,min,max>.{INTEGER} | T T T
        <add,sub>.sat.s32 | T T T
        <add,min,max>.<s,u>16x2 | T T T
        <min,max>.relu.<s32,s16x2> | T T T
        <abs,neg>.s<16,32,64> | T T
        mul.<lo,hi>.{INTEGER} | T T T
        mad.<lo,hi>.{INTEGER} | T T T T
        mul.wide.<s,u><16,32> | W T T
        mad.wide.<s,u><16,32> | W T T W
        mul24.<lo,hi>.<s,u>32 | T T T
        mad24.<lo,hi>.<s,u>32 | T T T T
        sad.{INTEGER} | T T T T
        <div,rem>.<s,u>16 | T T divisor16
        <div,rem>.<s,u>32 | T T divisor32
        <div,rem>.<s,u>64 | T T divisor64
        dp4a.<s,u>32.<s,u>32 | T T T T
        dp2a.<lo,hi>.<s,u>32.<s,u>32 | T T T T
    """,
    "bits": """
        <and,or,xor>.<pred,b16,b32,b64> | T T T
        not.<pred,b16,b32,b64> | T T
        cnot.b<16,32,64> | T T
        lop3.b32 | T T T T <0x96,0xe8,0x1a,0xff,0>
        shl.b<16,32,64> | T T <count,i32,3,70>
        shr.<b,s,u><16,32,64> | T T <count,i32,3,70>
        shf.<l,r>.<wrap,clamp>.b32 | T T T <count,i32>
        prmt.b32<,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16> | T T T T
        prmt.b32 | T T T <0x7610,0x8a9b,0xc41f>
        bfe.<s,u><32,64> | T T <count,5,31> <count,0,9>
        bfi.b<32,64> | T T T <count,5> <count,9>
        szext.<wrap,clamp>.<s,u>32 | T T count
        bmsk.<wrap,clamp>.b32 | T count count
        <popc,clz>.b<32,64> | i32 T
        brev.b<32,64> | T T
        bfind<,.shiftamt>.<s,u><32,64> | i32 T
    """,
    "floats": f"""
        <add,sub,mul>.{ROUNDING}{FTZ}<,.sat>.f32 | T T T
        fma.{ROUNDING}{FTZ}<,.sat>.f32 | T T T T
        <add,sub,mul,div>.{ROUNDING}.f64 | T T T
        fma.{ROUNDING}.f64 | T T T T
        div.{ROUNDING}{FTZ}.f32 | T T T
        <rcp,sqrt>.{ROUNDING}{FTZ}.f32 | T T
        <rcp,sqrt>.{ROUNDING}.f64 | T T
        <abs,neg>{FTZ}.f32 | T T
        <abs,neg>.f64 | T T
        copysign.<f32,f64> | T T T
        <min,max>{FTZ}<,.NaN><,.xorsign.abs>.f32 | T T T
        <min,max>.f64 | T T T
    """,
    "halves": f"""
        <add,sub,mul>.rn.{HALF} | T T T
        <add,sub,mul>.rn<.ftz,.sat>.f16<,x2> | T T T
        fma.rn<,.relu>.{HALF} | T T T T
        fma.rn<.ftz,.sat>.f16<,x2> | T T T T
        <abs,neg>.{HALF} | T T
        <min,max><,.NaN><,.xorsign.abs>.{HALF} | T T T
        <min,max>.ftz.f16<,x2> | T T T
    """,
    "comparisons": f"""
        setp.<eq,ne,lt,le,gt,ge>.{INTEGER} | pred T T
        setp.<lo,ls,hi,hs>.u32 | pred T T
        setp.{ORDERS}.<f32,ftz.f32,f64,f16,bf16> | pred T T
        setp.lt.<and,or,xor>.<s32,f32> | pred T T pred
        set.<lt,neu>.<u32,f32>.<f32,f64> | D T T
        set.<lt,nan>.<f16x2,u32>.f16x2 | D T T
        set.ge.<bf16x2.bf16x2,f16.f16,f16.f32,s32.s64> | D T T
        selp.<b16,b32,f32,b64> | T T T pred
        slct.b32.<s32,f32> | D D D T
        testp.<finite,infinite,number,notanumber,normal,subnormal>.<f32,f64> | pred T
    """,
    "integer conversions": f"""
        cvt.<s,u><8,16,32,64>.<s,u><8,16,32,64> | D T
        cvt.sat.<s8,u8,u16>.<s16,s32,s64> | D T
        cvt.sat.<s32,u32,s64>.u64 | D T
        cvt.pack.sat.<s,u>16.s32 | i32 T T
        cvt.pack.sat.<s,u>8.s32.b32 | T T T T
        cvt.{ROUNDING}.<f16,bf16,f32,f64>.<s16,u16,s32,u32,s64,u64> | D T
        cvt.rn.<f16,f32>.<s8,u8> | D T
        cvt.{ROUNDING}i.<s8,u8,s16,u16,s32,u32,s64,u64>.<f16,f32,f64> | D T
        cvt.<rmi,rpi>.ftz.<s32,u64>.f32 | D T
        cvt.rzi.<s16,s32,u64>.bf16 | D T
    """,
    "float conversions": f"""
        cvt.<f32,f64>.<f16,bf16> | D T
        cvt{FTZ}.f64.f32 | D T
        cvt.{ROUNDING}.<f16,bf16>.<f32,f64> | D T
        cvt.{ROUNDING}{FTZ}.f32.f64 | D T
        cvt.{ROUNDING}i{FTZ}.f32.f32 | D T
        cvt.{ROUNDING}i.<f64.f64,f16.f16,bf16.bf16> | D T
        cvt<.ftz,.sat,.ftz.sat>.f32.f32 | D T
        cvt.rn.<f16.bf16,bf16.f16,sat.f16.f32> | D T
        cvt.<rn,rz><.relu,.satfinite>.<f16,bf16>.f32 | D T
        cvt.<rn,rz><,.relu,.satfinite>.<f16x2,bf16x2>.f32 | D T T
        cvt.<rna,rna.satfinite,rn,rz,rn.relu>.tf32.f32 | i32 T
        cvt.rn.satfinite<,.relu>.<e4m3x2,e5m2x2>.f32 | i16 T T
        cvt.rn.satfinite<,.relu>.<e4m3x2,e5m2x2>.f16x2 | i16 T
        cvt.rn<,.relu>.f16x2.<e4m3x2,e5m2x2> | D i16
    """,
    "lanes": """
        shfl.sync.<up,down,bfly,idx>.b32 | T T <count,3> <31,0,0x181f,0x1800,0x1c02> -1
        vote.sync.<all,any,uni>.pred | T <pred,rare> -1
        vote.sync.ballot.b32 | T pred -1
        redux.sync.<add,min,max>.<s,u>32 | T T <-1,%segment>
        redux.sync.<and,or,xor>.b32 | T T -1
        mov.u32 | T <%laneid,%ntid.x,%nctaid.x>
        mov.u32 | T %lanemask_<eq,lt,le,ge,gt>
    """,
    "approximate": f"""
        <ex2,lg2,rcp,sqrt,rsqrt>.approx{FTZ}.f32 | T T
        <sin,cos>.approx{FTZ}.f32 | T angle
        tanh.approx.<f32,f16,f16x2,bf16,bf16x2> | T T
        ex2.approx.<f16,f16x2,ftz.bf16,ftz.bf16x2> | T T
        div.<approx,full>{FTZ}.f32 | T T T
        rsqrt.approx.f64 | T T
    """,
}


def _list(name, count, first=0):
    return "{" + ", ".join(f"%{name}_{at}" for at in range(first, first + count)) + "}"


def _atomics():
    operations = {
        "i32": "add.u32,min.s32,max.u32,inc.u32,dec.u32,and.b32,or.b32,xor.b32,exch.b32",
        "i64": "add.u64,min.u64,max.s64,and.b64,exch.b64",
        **{kind: f"add.{kind}" for kind in ("f32", "f64")},
        **{kind: f"add.noftz.{kind}" for kind in ("f16", "f16x2", "bf16", "bf16x2")},
    }
    for (kind, names), space in itertools.product(operations.items(), ("global", "shared")):
        bits, own = width_of(kind), f"[%own_{space}]"
        yield (
            f"st.{space}.b{bits} {own}, %{kind}_0; atom.{space}.<{names}> %out{bits}_0, {own}, %{kind}_1; "
            f"ld.{space}.b{bits} %out{bits}_1, {own}"
        )
    for bits in 16, 32, 64:
        yield (
            f"st.global.b{bits} [%own_global], %i{bits}_0; "
            f"atom.global.cas.b{bits} %out{bits}_0, [%own_global], %i{bits}_1, %i{bits}_2; "
            f"ld.global.b{bits} %out{bits}_1, [%own_global]"
        )
    for kind, names in ("f32", "add"), ("f16x2", "add.noftz,min.noftz,max.noftz"), ("bf16x2", "max.noftz"):
        yield (
            f"st.global.v2.b32 [%own_global], {_list(kind, 2)}; "
            f"red.global.<{names}>.v2.{kind} [%own_global], {_list(kind, 2, 1)}; "
            f"ld.global.v2.b32 {_list('out32', 2)}, [%own_global]"
        )


def _memory():
    for space in "global", "shared":
        own = f"%own_{space}"
        yield f"st.{space}.b64 [{own}], %i64_0; ld.{space}.<s8,u8,s16,u16,s32> %out64_0, [{own}+4]"
        yield (
            f"st.{space}.v4.b8 [%own_{space}], {_list('i16', 4)}; "
            f"ld.{space}.v2.b16 {_list('out16', 2)}, [%own_{space}]"
        )
    yield (
        f"st.global.v4.b32 [%own_global], {_list('i32', 4)}; "
        "cp.async.ca.shared.global [%own_shared], [%own_global], 16, <16,0,6,%pred_0>; cp.async.wait_all; "
        f"ld.shared.v4.b32 {_list('out32', 4)}, [%own_shared]"
    )
    yield (
        "cvt.u64.u32 %out64_0, %own_shared; cvta.shared.u64 %out64_0, %out64_0; st.b64 [%out64_0], %i64_0; "
        + ("ld.shared.b64 %out64_0, [%own_shared]")
    )
    for count in 1, 2, 4:
        name = f"matrix.sync.aligned.m8n8.x{count}<,.trans>.shared.b16"
        fill = f"bar.warp.sync -1; st.shared.v4.b32 [%own_shared], {_list('i32', 4)}; bar.warp.sync -1"
        yield f"{fill}; ld{name} {_list('out32', count)}, [%own_shared]; bar.warp.sync -1"
        yield (
            f"{fill}; st{name} [%own_shared], {_list('f32', count)}; bar.warp.sync -1; "
            f"ld.shared.v4.b32 {_list('out32', 4)}, [%own_shared]"
        )


def _several():
    for bits in 32, 64:
        a, b, c = (f"%i{bits}_{at}" for at in range(3))
        for first, then in ("add", "addc"), ("sub", "subc"):
            yield (
                f"{first}.cc.u{bits} %out{bits}_0, {a}, {b}; {then}.cc.u{bits} %out{bits}_1, {c}, {b}; "
                f"{then}.u{bits} %out{bits}_2, 0, 0"
            )
        three = f"{a}, {b}, {c}"
        yield f"mad.lo.cc.u{bits} %out{bits}_0, {three}; madc.hi.<s,u>{bits} %out{bits}_1, {three}"
    yield "setp.<lt.s32,lt.f16x2,geu.bf16x2> %out1_0|%out1_1, %i32_0, %i32_1"
    yield "shfl.sync.<up,down>.b32 %out32_0|%out1_0, %i32_0, %count_0, <0x1800,0x181f>, -1"
    yield "elect.sync %out32_0|%out1_0, -1"
    yield "mov.b64 {%out32_0, %out32_1}, %i64_0; mov.b64 %out64_0, {%i16_0, %i16_1, %i16_2, %i16_3}"
    yield "mov.b32 %out32_0, %i32_0; @!%pred_0 add.f32 %out32_0, %f32_0, 0f3F800000"


#: By the types of an instruction: the kind of its total, how many registers that has, and the factors' kinds.
_PRODUCTS = {
    "m16n8k16.row.col.f32.f16.f16.f32": ("f32", 4, "f16x2", 4, 2),
    "m16n8k8.row.col.f32.f16.f16.f32": ("f32", 4, "f16x2", 2, 1),
    "m16n8k16.row.col.f16.f16.f16.f16": ("f16x2", 2, "f16x2", 4, 2),
    "m16n8k16.row.col.f32.bf16.bf16.f32": ("f32", 4, "bf16x2", 4, 2),
    "m16n8k8.row.col.f32.tf32.tf32.f32": ("f32", 4, "tf32", 4, 2),
    "m16n8k4.row.col.f32.tf32.tf32.f32": ("f32", 4, "tf32", 2, 1),
    "m16n8k32.row.col.f32.<e4m3,e5m2>.<e4m3,e5m2>.f32": ("f32", 4, "fp8", 4, 2),
    "m8n8k4.row.col.f64.f64.f64.f64": ("f64", 2, "f64", 1, 1),
    "m16n8k8.row.col.f64.f64.f64.f64": ("f64", 4, "f64", 4, 2),
    "m16n8k16.row.col.f64.f64.f64.f64": ("f64", 4, "f64", 8, 4),
}


def _products():
    for name, (total, sums, factor, left, right) in _PRODUCTS.items():
        factors = f"{_list(f'small_{factor}', left)}, {_list(f'small_{factor}', right, 4)}"
        yield f"mma.sync.aligned.{name} {_list(f'out{width_of(total)}', sums)}, {factors}, " + (
            _list(f"small_{total}", sums, 2)
        )
    for shape, (sums, left, right) in {
        "m16n8k32": (4, 4, 2),
        "m16n8k16": (4, 2, 1),
        "m8n8k16": (2, 1, 1),
    }.items():
        yield (
            f"mma.sync.aligned.{shape}.row.col<,.satfinite>.s32.<s8,u8>.<s8,u8>.s32 {_list('out32', sums)}, "
            f"{_list('i32', left)}, {_list('f32', right)}, {_list('i32', sums)}"
        )


def _group_products():
    """The descriptors have every swizzle, strides that Triton never uses, and bases that are not 0."""
    strides = 0x20 << 16 | 0x40 << 32
    descriptors = [strides | mode << 62 for mode in range(4)] + [strides | 1 << 62 | 3 << 49 | 24]
    forms = [
        *(("f32.f16.f16", 16, "f16x2", each) for each in (", 1, 1, 0, 0", ", -1, 1, 1, 0", ", 1, 1, 0, 1")),
        ("f32.bf16.bf16", 16, "bf16x2", ", -1, -1, 1, 1"),
        ("f32.tf32.tf32", 8, "tf32", ", 1, -1"),
        ("f32.e4m3.e5m2", 32, "fp8", ", 1, 1"),
        ("s32.u8.s8", 32, "fp8", ""),
        ("f16.f16.f16", 16, "f16x2", ", 1, 1, 0, 0"),
    ]
    for (types, depth, kind, settings), descriptor in itertools.product(forms, descriptors):
        count, total = (4, "f16x2") if types.startswith("f16") else (8, "f32")
        stores = [
            f"st.shared.v4.b32 [%own_shared+{2048 * at}], {_list(f'small_{kind}', 4, at % 5)}"
            for at in range(8)
        ]
        moves = [f"mov.b32 %out32_{at}, %small_{total}_{at}" for at in range(count)]
        start = ["bar.sync 0", *stores, "fence.proxy.async", "bar.sync 0", *moves, "wgmma.fence.sync.aligned"]
        start += [f"add.u64 %b, %base, {descriptor}", f"add.u64 %a, %base, {descriptor + 128}"]
        lefts = [("%a", settings), (_list(f"small_{kind}", 4), settings[:-3] if depth == 16 else settings)]
        for left, given in lefts[: 2 if descriptor == descriptors[1] else 1]:
            name = f"wgmma.mma_async.sync.aligned.m64n16k{depth}.{types}"
            end = "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0"
            yield "; ".join([*start, f"{name} {_list('out32', count)}, {left}, %b, 1{given}", end])


def width_of(kind):
    """There are no registers of 8 bits."""
    if kind in ("pred", "rare"):
        return 1
    bits = re.search(r"(16|32|64|8)(x2)?$", kind)
    return max(16, int(bits[1]) * (2 if bits[2] else 1)) if bits and kind[-3:] != "fp8" else 32


def _expanded(text):
    parts = [part.split(",") if at % 2 else [part] for at, part in enumerate(re.split("[<>]", text))]
    return ["".join(each) for each in itertools.product(*parts)]


def _statement(line):
    opcode, _, result, *operands = line.split()
    types = re.findall(r"\.(pred|(?:[bsuf]|bf|tf)\d+(?:x2)?|e\dm\dx2)\b", opcode)

    def kind(word):
        type_ = {"T": types[-1], "D": types[0]}.get(word, word)
        if word == "W":
            return f"i{2 * width_of(types[-1])}"
        return f"i{width_of(type_)}" if re.fullmatch(r"[bsu]\d+(x2)?", type_) else type_

    given = [word if word[0] in "%-0123456789" else f"%{kind(word)}_{at}" for at, word in enumerate(operands)]
    return f"{opcode} {', '.join([f'%out{width_of(kind(result))}_0', *given])}"


FAMILIES = {
    name: [_statement(each) for line in lines.strip().splitlines() for each in _expanded(line)]
    for name, lines in BY_OPERANDS.items()
} | {
    make.__name__.strip("_").replace("_", " "): [each for text in make() for each in _expanded(text)]
    for make in (_atomics, _memory, _several, _products, _group_products)
}
