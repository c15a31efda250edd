"""Stand-ins for the `tensorrt` and `pycuda.driver` modules, which check how they are called.

Streams are as lazy as CUDA allows: work runs only when something waits for it, so a missing wait gives wrong numbers.
The engine is ONNX Runtime, with weights and each layer's output rounded to FP16 unless the layer is held in FP32.
Only what is public here can be used, and tests/deploy/test_gpu_names.py finds all of that in the real libraries.
"""

import collections
import contextlib
import enum
import json
import threading
import types
import weakref

import numpy as np
import onnx
import onnxruntime

LAYER_TYPES = {
    "CONVOLUTION": "Conv Gemm MatMul ConvTranspose",
    "REDUCE": "ReduceMean ReduceSum ReduceMax ReduceL2 GlobalAveragePool",
    "ELEMENTWISE": "Add Sub Mul Div Pow Max Min",
    "UNARY": "Sqrt Reciprocal Exp Log Abs Neg Erf",
    "SHUFFLE": "Reshape Transpose Flatten Squeeze Unsqueeze",
    "POOLING": "AveragePool MaxPool",
    "PLUGIN_V2": "InstanceNormalization",
    "CONSTANT": "Constant",
    "ACTIVATION": "",  # and every other op
}
LayerType = enum.Enum("LayerType", list(LAYER_TYPES))
DataType = enum.Enum("DataType", "FLOAT INT32")
BuilderFlag = enum.Enum("BuilderFlag", "FP16 OBEY_PRECISION_CONSTRAINTS")
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", "EXPLICIT_BATCH", start=0)
MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "DETAILED")
LayerInformationFormat = enum.Enum("LayerInformationFormat", "JSON")
TensorIOMode = enum.Enum("TensorIOMode", "INPUT OUTPUT")
TacticSource = enum.IntEnum("TacticSource", "CUBLAS CUBLAS_LT CUDNN EDGE_MASK_CONVOLUTIONS JIT_CONVOLUTIONS", start=0)
_TIMINGS_HEADER = b"timings\n"


class Machine:
    """What a test may set, and what it may look at afterwards."""

    def __init__(self):
        self.failing = None  # the name of a call that fails
        self.fp16_is_faster = True
        self.needs_libraries = False  # whether some layer has no kernel of TensorRT's own
        self.tactics = None  # the sources that the last build could use
        self.layers_timed = 0
        self.calls, self.faults = [], []
        self.alive = collections.Counter()
        self.addresses, self.streams = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()
        self.pushed = collections.defaultdict(list)  # by thread
        self.page_locked = weakref.WeakValueDictionary()
        self.plugins = False

    def expect(self, condition, fault):
        """Recorded as well as raised, since Python swallows what a destructor raises."""
        if not condition:
            self.faults.append(fault)
            raise AssertionError(fault)

    def call(self, name):
        self.expect(self.pushed[threading.get_ident()], f"{name} with no current context")
        self.calls.append(name)
        return name != self.failing

    def cuda_call(self, name):
        if not self.call(name):
            raise Error(f"{name} failed")

    def leftovers(self):
        return self.faults + list(+self.alive) + ["a pushed context" for stack in self.pushed.values() if stack]


machine = Machine()


class _Strict:
    def __setattr__(self, name, value):
        machine.expect(name.startswith("_") or hasattr(type(self), name), f"{type(self).__name__} has no {name}")
        super().__setattr__(name, value)


class _Resource(_Strict):
    """Made and freed on one thread with the context current, and freed before the object that it came from."""

    def __init__(self, parent=None):
        machine.call(type(self).__name__)
        self._machine, self._thread = machine, threading.get_ident()
        self._children, self._siblings = [], parent._children if parent else []
        self._siblings.append(type(self).__name__)
        machine.alive[type(self).__name__] += 1

    def __del__(self):
        if hasattr(self, "_machine"):
            name = type(self).__name__
            self._machine.alive[name] -= 1
            self._siblings.pop()
            self._machine.call(f"free {name}")
            self._machine.expect(self._thread == threading.get_ident(), f"{name} freed on another thread")
            self._machine.expect(not self._children, f"{name} freed before its {self._children}")


class Error(Exception):
    pass


def init():
    if machine.failing == "init":
        raise Error("cuInit failed: no CUDA-capable device is detected")
    machine.calls.append("init")


class Device(_Strict):
    def __init__(self, number):
        machine.expect("init" in machine.calls, "Device before init")

    def name(self):
        return "Xavier"

    def compute_capability(self):
        return 7, 2

    def retain_primary_context(self):
        machine.alive["Context"] += 1
        return Context()


class Context(_Strict):
    _valid = True

    def push(self):
        machine.expect(self._valid, "pushed after detach")
        machine.pushed[threading.get_ident()].append(self)

    @staticmethod
    def pop():
        machine.pushed[threading.get_ident()].pop()

    def detach(self):
        machine.expect(self._valid and self not in machine.pushed[threading.get_ident()], "detached twice, or pushed")
        self._valid = False
        machine.alive["Context"] -= 1


class DeviceAllocation(_Resource):
    def __int__(self):
        return id(self)


def mem_alloc(size):
    machine.cuda_call("mem_alloc")
    memory = DeviceAllocation()
    memory._values, machine.addresses[int(memory)] = np.full(size // 4, np.nan, np.float32), memory
    return memory


class _PageLocked(np.ndarray):
    pass


def pagelocked_zeros(shape, dtype):
    machine.cuda_call("pagelocked_zeros")
    array = _PageLocked(shape, dtype)
    array[...], array._allocation = 0, _Resource()
    machine.page_locked[id(array)] = array
    return array


class Stream(_Resource):
    handle = property(id)

    def __init__(self):
        super().__init__()
        self._work, self._done, machine.streams[self.handle] = [], 0, self

    def _run_to(self, end):
        while self._done < end:
            self._done += 1
            work, self._work[self._done - 1] = self._work[self._done - 1], None
            work()

    def wait_for_event(self, event):
        machine.cuda_call("wait_for_event")
        stream, end = event._mark
        self._work.append(lambda: stream()._run_to(end))

    def synchronize(self):
        machine.cuda_call("synchronize")
        self._run_to(len(self._work))

    def __del__(self):
        self._machine.expect(self._done == len(self._work), "a stream was freed with work in flight")
        super().__del__()


class Event(_Resource):
    def record(self, stream):
        machine.cuda_call("record")
        self._mark = weakref.ref(stream), len(stream._work)
        return self


def _device_values(address):
    machine.expect(address in machine.addresses, "device memory was used after it was freed")
    return machine.addresses[address]._values


def _check_copy(name, host, device):
    machine.cuda_call(name)
    machine.expect(id(host) in machine.page_locked, f"{name} with pageable memory")
    machine.expect(host.nbytes <= device._values.nbytes, f"{name} overruns device memory")
    return np.asarray(host).reshape(-1), int(device)


def memcpy_htod_async(destination, source, stream):
    host, address = _check_copy("memcpy_htod_async", source, destination)
    stream._work.append(lambda: np.copyto(_device_values(address)[: host.size], host))


def memcpy_dtoh_async(destination, source, stream):
    host, address = _check_copy("memcpy_dtoh_async", destination, source)
    stream._work.append(lambda: np.copyto(host, _device_values(address)[: host.size]))


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)

    def log(self, severity, message):
        raise NotImplementedError


def init_libnvinfer_plugins(logger, namespace):
    machine.plugins = True
    return True


def _tensorrt_call(name, logger):
    if not machine.call(name):
        logger.log(ILogger.Severity.WARNING, "chatter")
        logger.log(ILogger.Severity.ERROR, f"{name}\nfailed")
    return name != machine.failing


class ITensor(_Strict):
    name = shape = dtype = None


class ILayer(_Strict):
    type = precision = num_inputs = num_outputs = _output_type = None

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    def set_output_type(self, index, dtype):
        self._output_type = dtype


class INetworkDefinition(_Strict):
    num_inputs = num_outputs = num_layers = None

    def get_input(self, index):
        return self._inputs[index]

    def get_output(self, index):
        return self._outputs[index]

    def get_layer(self, index):
        return self._layers[index]


class ParserError(_Strict):
    def desc(self):
        return self._text


class OnnxParser(_Strict):
    num_errors = 0

    def __init__(self, network, logger):
        self._network, network._parser = network, weakref.ref(self)

    def get_error(self, index):
        return self._error

    def parse(self, content):
        try:
            model = onnx.shape_inference.infer_shapes(onnx.load_from_string(content), strict_mode=True)
            assert model.opset_import[0].version <= 17, "the opset is too new"
            assert machine.plugins or b"InstanceNormalization" not in content, "plugin not found"
        except Exception as error:
            self.num_errors, self._error = 1, ParserError()
            self._error._text = str(error)
            return False
        graph, network, tensors = model.graph, self._network, collections.defaultdict(ITensor)
        for value in (*graph.input, *graph.value_info, *graph.output):
            tensor, kind = tensors[value.name], value.type.tensor_type
            tensor.dtype = DataType.FLOAT if kind.elem_type == onnx.TensorProto.FLOAT else DataType.INT32
            tensor.shape = tuple(size.dim_value or -1 for size in kind.shape.dim)
        network._model, network._layers = model, []
        for node in graph.node:
            layer = ILayer()
            layer.type = LayerType[next((k for k, v in LAYER_TYPES.items() if node.op_type in v.split()), "ACTIVATION")]
            layer._inputs = [tensors[name] if name else None for name in node.input]
            layer._outputs = [tensors[name] for name in node.output]
            layer.num_inputs, layer.num_outputs = len(node.input), len(node.output)
            network._layers.append(layer)
        for name, tensor in tensors.items():
            tensor.name = name
        network._inputs, network._outputs = ([tensors[v.name] for v in side] for side in (graph.input, graph.output))
        network.num_inputs, network.num_outputs, network.num_layers = map(len, (graph.input, graph.output, graph.node))
        return True


class ITimingCache(_Strict):
    def serialize(self):
        return memoryview(_TIMINGS_HEADER + "\n".join(sorted(self._timed)).encode())


class IBuilderConfig(_Strict):
    profiling_verbosity = _cache = None
    _flags = frozenset()
    _tactics = frozenset(TacticSource)

    def set_tactic_sources(self, sources):
        self._tactics = {source for source in TacticSource if sources >> source & 1}
        return True

    def create_timing_cache(self, content):
        if content and not content.startswith(_TIMINGS_HEADER):
            return None
        cache = ITimingCache()
        cache._timed = set(content.decode().splitlines()[1:])
        return cache

    def set_timing_cache(self, cache, ignore_mismatch):
        self._cache = weakref.ref(cache)
        return True

    def set_flag(self, flag):
        self._flags |= {flag}

    def set_memory_pool_limit(self, pool, size):
        machine.expect(pool in MemoryPoolType and size > 0, "a bad memory pool limit")


class Builder(_Resource):
    def __init__(self, logger):
        super().__init__()
        self._logger = logger

    def create_network(self, flags):
        machine.expect(flags == 1 << NetworkDefinitionCreationFlag.EXPLICIT_BATCH, "8.5 needs an explicit batch")
        return INetworkDefinition()

    def create_builder_config(self):
        return IBuilderConfig()

    def build_serialized_network(self, network, config):
        if not _tensorrt_call("build_serialized_network", self._logger):
            return None
        machine.expect(network._parser(), "the parser was freed with the weights in use")
        machine.expect(min(network._inputs[0].shape) > 0, "a dynamic input needs an optimisation profile")
        machine.tactics = {source.name for source in config._tactics}
        if machine.needs_libraries and "CUBLAS" not in machine.tactics:
            self._logger.log(ILogger.Severity.ERROR, "Could not find any implementation for node")
            return None
        machine.expect(config._cache is None or config._cache(), "the timing cache was freed before the build")
        timed = config._cache()._timed if config._cache else set()
        for name in {layer._outputs[0].name for layer in network._layers} - timed:
            with contextlib.suppress(KeyboardInterrupt):  # as 8.5 does with whatever its logger raises
                self._logger.log(ILogger.Severity.VERBOSE, f"Timing Runner: {name}")
            machine.layers_timed += 1
            timed.add(name)
        half = BuilderFlag.FP16 in config._flags and machine.fp16_is_faster
        obey = BuilderFlag.OBEY_PRECISION_CONSTRAINTS in config._flags
        halves = [
            half and layer._outputs[0].dtype is DataType.FLOAT and not (obey and layer.precision and layer._output_type)
            for layer in network._layers
        ]
        layers = [
            {"LayerType": layer.type.name.title(), "Inputs": [{"Format/Datatype": f"Row major FP{32 - 16 * h} format"}]}
            if config.profiling_verbosity is ProfilingVerbosity.DETAILED
            else "a name"
            for layer, h in zip(network._layers, halves)
        ]
        header = {"Layers": layers, "shape": network._inputs[0].shape, "build": len(machine.calls)}  # builds differ
        return memoryview(json.dumps(header).encode() + b"\n" + _rounded(network._model, halves).SerializeToString())


def _rounded(model, halves):
    """The model with the float inputs, weights and output of each FP16 layer passed through float16."""
    graph, nodes = model.graph, []
    floats = {v.name for v in (*graph.input, *graph.value_info) if v.type.tensor_type.elem_type == 1}
    floats |= {weights.name for weights in graph.initializer if weights.data_type == 1}

    def through_half(source, result):
        narrow = onnx.helper.make_node("Cast", [source], [f"{result} half"], to=onnx.TensorProto.FLOAT16)
        nodes.extend([narrow, onnx.helper.make_node("Cast", narrow.output, [result], to=onnx.TensorProto.FLOAT)])

    for number, (node, half) in enumerate(zip(graph.node, halves)):
        if half and node.op_type != "Constant":
            for index, name in enumerate(node.input):
                if name in floats:
                    node.input[index] = f"{number} input {index}"
                    through_half(name, node.input[index])
            result, node.output[0] = node.output[0], f"{number} output"
            nodes.append(node)
            through_half(node.output[0], result)
        else:
            nodes.append(node)
    rounded = onnx.helper.make_graph(nodes, "engine", graph.input, graph.output, graph.initializer)
    return onnx.helper.make_model(rounded, opset_imports=model.opset_import, ir_version=model.ir_version)


class Runtime(_Resource):
    def __init__(self, logger):
        super().__init__()
        self._logger = logger

    def deserialize_cuda_engine(self, plan):
        if not _tensorrt_call("deserialize_cuda_engine", self._logger):
            return None
        header, _, model = plan.partition(b"\n")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        engine = ICudaEngine(self)
        engine._logger, engine._header = self._logger, header.decode()
        engine._session = session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        engine._input, shape = session.get_inputs()[0].name, tuple(json.loads(header)["shape"])
        (trial,) = session.run(None, {engine._input: np.zeros(shape, np.float32)})
        engine._shapes = {session.get_outputs()[0].name: trial.shape, engine._input: shape}  # no order is promised
        return engine


class EngineInspector(_Resource):
    def get_engine_information(self, layout):
        return self._header


class ICudaEngine(_Resource):
    num_io_tensors = 2

    def get_tensor_name(self, index):
        return list(self._shapes)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == self._input else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name):
        return self._shapes[name]

    def create_engine_inspector(self):
        inspector = EngineInspector(self)
        inspector._header = self._header
        return inspector

    def create_execution_context(self):
        if not _tensorrt_call("create_execution_context", self._logger):
            return None
        context = IExecutionContext(self)
        context._engine, context._addresses, context._streams = weakref.proxy(self), {}, set()
        return context


class IExecutionContext(_Resource):
    def set_tensor_address(self, name, address):
        size = np.prod(self._engine._shapes[name])
        machine.expect(type(address) is int and _device_values(address).size >= size, f"{name} overruns its memory")
        self._addresses[name] = address
        return True

    def execute_async_v3(self, stream_handle):
        engine, addresses = self._engine, dict(self._addresses)
        if not _tensorrt_call("execute_async_v3", engine._logger):
            return False
        self._streams.add(stream_handle)
        machine.expect(len(self._streams) == 1, "one execution context on two streams")
        machine.expect(addresses.keys() == engine._shapes.keys(), "a tensor has no address")

        def compute():
            result, source = (_device_values(addresses[n])[: np.prod(s)].reshape(s) for n, s in engine._shapes.items())
            result[...] = engine._session.run(None, {engine._input: source})[0]

        machine.streams[stream_handle]._work.append(compute)
        return True


def _module(name, members, **values):
    module = types.ModuleType(name)
    module.__spec__ = types.SimpleNamespace(name=name)
    vars(module).update({member.__name__: member for member in members}, **values)
    return module


tensorrt = _module(
    "tensorrt",
    [
        *(LayerType, DataType, BuilderFlag, NetworkDefinitionCreationFlag, MemoryPoolType, ProfilingVerbosity),
        *(LayerInformationFormat, TensorIOMode, ILogger, init_libnvinfer_plugins, ITensor, ILayer, INetworkDefinition),
        *(ParserError, OnnxParser, IBuilderConfig, Builder, Runtime, EngineInspector, ICudaEngine, IExecutionContext),
        *(TacticSource, ITimingCache),
    ],
    float32=DataType.FLOAT,
    __version__="8.5.2.2",
)
driver = _module(
    "pycuda.driver",
    [
        *(Error, init, Device, Context, DeviceAllocation, Stream, Event),
        *(mem_alloc, pagelocked_zeros, memcpy_htod_async, memcpy_dtoh_async),
    ],
)
MODULES = {"tensorrt": tensorrt, "pycuda": _module("pycuda", [], driver=driver), "pycuda.driver": driver}
