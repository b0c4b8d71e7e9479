"""Plants one change in a model's first graph."""

from dataclasses import replace


def with_tensor(model, index, **fields):
    tensors = list(model.graphs[0].tensors)
    tensors[index] = replace(tensors[index], **fields)
    return with_graph(model, tensors=tuple(tensors))


def with_op(model, index, **fields):
    ops = list(model.graphs[0].ops)
    ops[index] = replace(ops[index], **fields)
    return with_graph(model, ops=tuple(ops))


def with_options(model, index, **options):
    return with_op(model, index, options={**model.graphs[0].ops[index].options, **options})


def with_scales_times(model, index, factor):
    quant = model.graphs[0].tensors[index].quant
    return with_tensor(
        model, index, quant=replace(quant, scale=(quant.scale * factor).astype("f4"))
    )


def with_data(model, index, change):
    data = model.graphs[0].tensors[index].data
    return with_tensor(model, index, data=change(data.copy()).astype(data.dtype))


def with_graph(model, **fields):
    return replace(model, graphs=(replace(model.graphs[0], **fields), *model.graphs[1:]))
